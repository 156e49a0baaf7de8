# An invented kind of job, in place of yours: one driver pod, and any number of roles.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.example.com
spec:
  group: example.com
  names: {kind: Widget, plural: widgets}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              paused: {type: boolean}
              driver: {type: object, x-kubernetes-preserve-unknown-fields: true}
              roles:
                type: array
                items:
                  type: object
                  properties:
                    name: {type: string}
                    size: {type: integer}
                    pod: {type: object, x-kubernetes-preserve-unknown-fields: true}
          status:
            type: object
            properties:
              phase: {type: string}
              running: {type: integer}
