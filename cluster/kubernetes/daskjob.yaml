# One job on a cluster of its own, through the Dask operator:   kubectl apply -f daskjob.yaml
# Change the image, and give the claim "christoffel-data" a ReadWriteMany volume that holds events/.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: christoffel
spec:
  job:
    spec:
      restartPolicy: Never
      containers:
        - name: job
          image: &image christoffel:latest
          imagePullPolicy: IfNotPresent
          # The operator sets DASK_SCHEDULER_ADDRESS here and in the workers.
          args: [christoffel, run, /data/events, -o, /data/scores.zarr, --worker-timeout, "900"]
          resources:
            requests: {cpu: "4", memory: 8Gi}
            limits: {memory: 8Gi}
          volumeMounts: &mounts
            - {name: data, mountPath: /data}
      volumes: &volumes
        - name: data
          persistentVolumeClaim: {claimName: christoffel-data}
  cluster:
    spec:
      worker:
        replicas: 16
        spec:
          containers:
            - name: worker
              image: *image
              imagePullPolicy: IfNotPresent
              args: [dask, worker, --name, $(DASK_WORKER_NAME), --host, $(POD_IP), --nthreads, "1",
                     --memory-limit, "0", --no-dashboard, --dashboard-address, "127.0.0.1:0"]
              env: &address
                - name: POD_IP
                  valueFrom:
                    fieldRef: {fieldPath: status.podIP}
              resources:
                requests: {cpu: "1", memory: 2Gi}
                limits: {memory: 2Gi}
              volumeMounts: *mounts
          volumes: *volumes
      scheduler:
        spec:
          containers:
            - name: scheduler
              image: *image
              imagePullPolicy: IfNotPresent
              args: [dask, scheduler, --host, $(POD_IP), --port, "8786",
                     --no-dashboard, --dashboard-address, "127.0.0.1:0"]
              env: *address
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
              readinessProbe:
                tcpSocket: {port: tcp-comm}
              resources:
                requests: {cpu: "1", memory: 2Gi}
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: christoffel
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
---
# The operator connects the pods by tcp://, which trusts whoever connects. So let in only this job's pods.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: christoffel
spec:
  podSelector: &ours
    matchLabels:
      dask.org/cluster-name: christoffel
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: *ours
