{% macro metadata() %}
metadata:
  name: {{ name | yaml }}
  {% if namespace %}
  namespace: {{ namespace | yaml }}
  {% endif %}
{% endmacro %}
{% macro env(variables) %}
env:
{%- for key, value in dict(environment.NO_REPORTS, **dict(for_user, **variables)).items() +%}
  - {name: {{ key }}, value: {{ value | yaml }}}
{%- endfor %}
{% endmacro %}
{% macro container(variables, resources) %}
image: {{ image | yaml }}
workingDir: {{ mount | yaml }}
securityContext:
  allowPrivilegeEscalation: false
resources:
  requests: {{ resources | tojson }}
  limits: {{ resources | tojson }}
{{ env(variables) }}
volumeMounts:
  - {name: shared, mountPath: {{ mount | yaml }}}
{%- endmacro %}
{% macro pod() %}
restartPolicy: Never
securityContext: {{ dict(security, fsGroupChangePolicy="OnRootMismatch") | tojson }}
volumes:
  - name: shared
    persistentVolumeClaim: {claimName: {{ volume | yaml }}}
{%- endmacro %}
{% set size = {"cpu": cpus, "memory": memory ~ "Gi"} %}
{% if space %}
apiVersion: v1
kind: ConfigMap
{{ metadata() -}}
data:
  {{ space.name | yaml }}: {{ space.text | yaml }}
---
{% endif %}
apiVersion: ray.io/v1
kind: RayJob
{{ metadata() -}}
spec:
  entrypoint: {{ entrypoint | yaml }}
  backoffLimit: {{ retries }}
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: {{ ray_version | yaml }}
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: 60
      {{ env({}) | indent(6) }}
    headGroupSpec:
      rayStartParams: {num-cpus: "0", num-gpus: "0"} # it runs the driver, and no trial
      template:
        spec:
          {{ pod() | indent(10) }}
          {% if space %}
            - name: space
              configMap: {name: {{ name | yaml }}}
          {% endif %}
          containers:
            - name: head
              # Runs before `ray start`, which without this file asks cloud metadata addresses.
              args: ["test -e ~/{{ environment.BOOTSTRAP_FILE }} || echo {} > ~/{{ environment.BOOTSTRAP_FILE }}"]
              {% if secret %}
              envFrom:
                - secretRef: {name: {{ secret | yaml }}}
              {% endif %}
              {{ container(for_driver, {"cpu": 2, "memory": "16Gi"}) | indent(14) }}
              {% if space %}
                - {name: space, mountPath: {{ spaces }}}
              {% endif %}
    workerGroupSpecs:
      - groupName: {{ "gpu" if gpus else "cpu" }}
        replicas: 1
        minReplicas: 0
        maxReplicas: {{ workers }}
        rayStartParams: {}
        template:
          spec:
            {{ pod() | indent(12) }}
            {% if gpus %}
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            {% endif %}
            containers:
              - name: worker
                {{ container({}, dict(size, **{"nvidia.com/gpu": gpus}) if gpus else size) | indent(16) }}
