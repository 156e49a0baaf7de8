# Both replicas serve the webhooks; the leader does everything else.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sluice
  namespace: sluice-system
spec:
  replicas: 2
  # The Service leads to a pod only some time after the pod is ready, and until then the webhooks refuse every
  # queued job. With this, a rollout waits for that before it removes an old pod or says that it is done.
  minReadySeconds: 5
  selector:
    matchLabels:
      app.kubernetes.io/name: sluice
  template:
    metadata:
      labels:
        app.kubernetes.io/name: sluice
    spec:
      serviceAccountName: sluice
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: sluice
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: sluice
        image: sluice:dev
        args:
        - --config=/etc/sluice/config.yaml
        - --namespace=$(POD_NAMESPACE)
        - --leader-elect
        - --webhook-bind-address=:9443
        - --metrics-bind-address=:8443
        - --health-probe-bind-address=:8081
        env:
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        ports:
        - name: webhook
          containerPort: 9443
        - name: metrics
          containerPort: 8443
        - name: health
          containerPort: 8081
        livenessProbe:
          httpGet:
            path: /healthz
            port: health
          periodSeconds: 20
          timeoutSeconds: 5
        readinessProbe:
          httpGet:
            path: /readyz
            port: health
          periodSeconds: 5
          timeoutSeconds: 5
        lifecycle:
          preStop:
            sleep:
              seconds: 5 # for the Services to stop sending it requests
        # No limits: memory grows with the number of jobs, and an operator that
        # is killed for it holds up every queue. docs/performance.md says how much to request.
        resources:
          requests:
            cpu: 200m
            memory: 256Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        volumeMounts:
        - name: config
          mountPath: /etc/sluice
          readOnly: true
      volumes:
      - name: config
        configMap:
          name: sluice-config
---
# Queued jobs cannot be created while no replica serves the webhooks.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sluice
  namespace: sluice-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: sluice
