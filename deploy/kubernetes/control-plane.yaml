# The control plane inside the cluster. Put the name of your build of the Containerfile under `image`.
apiVersion: v1
kind: ConfigMap
metadata: {name: gpupool, namespace: gpupool}
data:
  # Read only at the first start. Later policies go in with `gpupool apply`.
  pool.yaml: |
    kind: pool
    engine: kubernetes
    access: {hosts: [gpupool.gpupool, gpupool.gpupool.svc, gpupool.gpupool.svc.cluster.local]}
---
apiVersion: v1
kind: Service
metadata: {name: gpupool, namespace: gpupool}
spec:
  selector: {app.kubernetes.io/name: gpupool}
  # The gateway serves on while the control plane restarts.
  publishNotReadyAddresses: true
  ports:
    - {name: api, port: 8470}
    - {name: gateway, port: 8480}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: gpupool, namespace: gpupool}
spec:
  replicas: 1
  serviceName: gpupool
  selector:
    matchLabels: {app.kubernetes.io/name: gpupool}
  template:
    metadata:
      labels: {app.kubernetes.io/name: gpupool}
    spec:
      serviceAccountName: gpupool
      priorityClassName: gpupool
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        # Or each start would open the pool's private files to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gpupool
          image: localhost/gpupool:latest
          imagePullPolicy: IfNotPresent
          # The gateway is a process of its own, and would end with the container if that ended with `up`.
          command:
            - /bin/sh
            - -c
            - |
              trap 'gpupool down; exit' TERM
              while :; do
                first='-f /etc/gpupool/pool.yaml'
                [ -s "$GPUPOOL_HOME/settings.json" ] && first=
                gpupool up $first --host 0.0.0.0 --gateway-host 0.0.0.0 &
                wait $!
                sleep 2
              done
          env:
            - {name: GPUPOOL_HOME, value: /var/lib/gpupool/home}
          ports:
            - {name: api, containerPort: 8470}
            - {name: gateway, containerPort: 8480}
          readinessProbe:
            httpGet: {path: /healthz, port: 8470}
            periodSeconds: 2
          resources:
            requests: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /var/lib/gpupool}
            - {name: policy, mountPath: /etc/gpupool}
      volumes:
        - {name: policy, configMap: {name: gpupool}}
  volumeClaimTemplates:
    - metadata: {name: home}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 50Gi}}
