apiVersion: sluice.dev/v1alpha1
kind: JobKind
metadata: {name: widgets.example.com}
spec:
  group: example.com
  version: v1
  kind: Widget
  suspend: /spec/paused
  podSets:
  - {name: driver, template: /spec/driver}                # count defaults to 1
  - {each: /spec/roles, nameFrom: /name, template: /pod, count: item.size}
  succeeded: job.?status.?phase.orValue("") == "Done"
  failed: job.?status.?phase.orValue("") == "Broken"
  active: job.?status.?running.orValue(0) > 0
