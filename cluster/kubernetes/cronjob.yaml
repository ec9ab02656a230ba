# The nightly update, in one pod whose workers stay on its own loopback. /data holds job.toml and its inputs.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: christoffel-nightly
spec:
  schedule: "30 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 4
      podFailurePolicy:
        rules:
          # Wrong input and drift are not cured by trying again.
          - action: FailJob
            onExitCodes: {operator: In, values: [2, 3]}
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: nightly
              image: christoffel:latest
              imagePullPolicy: IfNotPresent
              workingDir: /data
              args: [nightly.sh, job.toml, stores]
              resources:
                limits: {cpu: "8", memory: 16Gi}
              volumeMounts:
                - {name: data, mountPath: /data}
          volumes:
            - name: data
              persistentVolumeClaim: {claimName: christoffel-data}
