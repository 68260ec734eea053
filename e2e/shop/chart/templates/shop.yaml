{{- range $name := list "web" "worker" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels:
    kubernetes-workloads/lock: orders-db
    {{- if eq $name "web" }}
    kubernetes-workloads/task: migrate
    {{- end }}
spec:
  replicas: {{ $.Values.replicas }}
  minReadySeconds: 2
  selector: {matchLabels: {app: {{ $name }}}}
  template:
    metadata: {labels: {app: {{ $name }}}}
    spec: {{ toJson $.Values.pod }}
{{- end }}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: report, labels: {kubernetes-workloads/lock: orders-db}}
spec:
  schedule: "0 0 1 1 *"
  suspend: false
  jobTemplate:
    spec:
      template:
        spec: {{ merge (dict "restartPolicy" "Never") .Values.pod | toJson }}
