# Mirrors Debezium's topics into a warehouse on S3. Put in your image, brokers and bucket.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: alluvium
spec:
  # Only one copy of a job may run, also during an upgrade.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app: alluvium
  template:
    metadata:
      labels:
        app: alluvium
    spec:
      # The last commit waits for compaction. Killing the job sooner loses nothing.
      terminationGracePeriodSeconds: 300
      containers:
        - name: ingest
          image: registry.example.com/alluvium:0.1.0
          args:
            - ingest
            - lake.{table}
            - kafka://kafka:9092/shop.public.*
            - --format=debezium-json
            - --create
            - --job=shop
            - --warehouse=s3://lake/warehouse
            - --temp-dir=/spill
            - --memory=512mb
            - --metrics-address=0.0.0.0:9464
          envFrom:
            - secretRef:
                name: alluvium
                optional: true
          ports:
            - name: metrics
              containerPort: 9464
          # A job may take minutes to find its position on a slow store.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests:
              cpu: "2"
              memory: 640Mi
            limits:
              memory: 640Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            runAsNonRoot: true
          volumeMounts:
            - name: spill
              mountPath: /spill
      volumes:
        - name: spill
          emptyDir: {}
