"""The variables that a cluster's processes are started with."""

GPUS = "VIT_SEARCH_GPUS"  # how many the cluster can grow to, which no autoscaler tells a driver

NO_REPORTS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "none",  # or `ray start` still reports that its reports are off
    "MLFLOW_DISABLE_TELEMETRY": "true",
}
# Unless its home holds this file, a Ray head asks cloud metadata addresses where it runs.
BOOTSTRAP_FILE = "ray_bootstrap_config.yaml"
