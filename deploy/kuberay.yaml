# A Ray cluster with a CPU and a GPU group, for the KubeRay operator: see docs/sweeps.md.
# It needs the secret `oilcast` (RAY_AUTH_TOKEN) and your own builds of the images named below.
apiVersion: v1
kind: ConfigMap
metadata:
  name: oilcast-ray
data:
  # Without this file Ray probes cloud metadata addresses.
  ray_bootstrap_config.yaml: "{}"
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: oilcast-workspace
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: oilcast-ray
spec:
  podSelector:
    matchLabels: {ray.io/cluster: oilcast}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {ray.io/cluster: oilcast}
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: oilcast
spec:
  rayVersion: "2.61.0"
  enableInTreeAutoscaling: true
  autoscalerOptions:
    idleTimeoutSeconds: 300
    env: &settings
      - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
      - {name: RAY_USAGE_STATS_REPORT_URL, value: "http://127.0.0.1:9/"}
      - name: RAY_AUTH_TOKEN
        valueFrom:
          secretKeyRef: {name: oilcast, key: RAY_AUTH_TOKEN}
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams: {num-cpus: "0", include-dashboard: "false"}
    template:
      spec:
        automountServiceAccountToken: true  # for the autoscaler's container
        securityContext: &user {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
        containers:
          - name: ray-head
            image: oilcast:cpu
            env: *settings
            envFrom:  # MLFLOW_TRACKING_URI and the S3 keys, which workers do not need
              - secretRef: {name: oilcast}
            resources:
              limits: {cpu: "2", memory: 4Gi}
            # The operator's own probes query the dashboard's agent, which the image does not include.
            readinessProbe: &gcs {tcpSocket: {port: 6379}, initialDelaySeconds: 10}
            livenessProbe: *gcs
            volumeMounts:
              - &bootstrap-mount
                name: bootstrap
                mountPath: /home/oilcast/ray_bootstrap_config.yaml
                subPath: ray_bootstrap_config.yaml
              - {name: workspace, mountPath: /workspace}
        volumes:
          - &bootstrap {name: bootstrap, configMap: {name: oilcast-ray}}
          - {name: workspace, persistentVolumeClaim: {claimName: oilcast-workspace}}
  # oilcast rejects a request that no running node can meet, so minReplicas is 1. Delete an unused group.
  workerGroupSpecs:
    - groupName: cpu
      replicas: 2
      minReplicas: 1
      maxReplicas: 16
      rayStartParams: &node {node-manager-port: "6380"}
      template:
        spec:
          automountServiceAccountToken: false
          securityContext: *user
          containers:
            - name: ray-worker
              image: oilcast:cpu
              env: *settings
              resources:
                limits: {cpu: "4", memory: 6Gi}
              readinessProbe: &raylet {tcpSocket: {port: 6380}, initialDelaySeconds: 10}
              livenessProbe: *raylet
              volumeMounts: [*bootstrap-mount]
          volumes: [*bootstrap]
    - groupName: gpu
      replicas: 1
      minReplicas: 1
      maxReplicas: 4
      rayStartParams: *node
      template:
        spec:
          automountServiceAccountToken: false
          securityContext: *user
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray-worker
              image: oilcast:cuda
              env: *settings
              resources:
                limits: {cpu: "4", memory: 12Gi, nvidia.com/gpu: "1"}
              readinessProbe: *raylet
              livenessProbe: *raylet
              volumeMounts: [*bootstrap-mount]
          volumes: [*bootstrap]
