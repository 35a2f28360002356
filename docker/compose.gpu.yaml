# Gives the machine's GPUs to the worker. Run one: each worker would see them all.
services:
  worker:
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}
