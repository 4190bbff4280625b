apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: spending
spec:
  # The driver runs on the head. Its folder may be lost, since all state is in the backup.
  entrypoint: sp run /srv/app/app.py --workers 4 --ray auto
  # Each retry is a new cluster, which carries on from the backup.
  backoffLimit: 1000
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"  # No worker competes with the driver.
      template:
        spec: &pod
          enableServiceLinks: false
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: ray
              image: spending-ray:1
              env:
                - name: KAFKA_BROKERS
                  value: kafka:9092
                - name: MQTT_BROKER
                  value: mosquitto:1883
                - name: SP_BACKUP
                  value: s3://bucket/spending
                - name: RAY_USAGE_STATS_ENABLED
                  value: "0"
                # Or the head still reports, once, that statistics are off.
                - name: RAY_USAGE_STATS_REPORT_URL
                  value: disabled://
              # SP_TOKEN, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Workers upload by themselves.
              envFrom:
                - secretRef:
                    name: spending
              resources:
                requests:
                  cpu: "2"
                  memory: 4Gi
                limits:
                  cpu: "2"
                  memory: 4Gi
              securityContext:
                allowPrivilegeEscalation: false
                capabilities:
                  drop: [ALL]
    workerGroupSpecs:
      # A worker takes one CPU, so two pods have room for four.
      - groupName: workers
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec: *pod
