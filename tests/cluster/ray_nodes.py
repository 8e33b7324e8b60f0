"""Runs a head with one CPU, and a worker with one CPU and one logical GPU, until standard input closes.

`ray start` cannot add a node while Ray is bound to loopback, so this uses Ray's own test cluster.
"""

import json
import sys

from ray.cluster_utils import Cluster

cluster = Cluster()
cluster.add_node(include_dashboard=False, dashboard_agent_listen_port=0)
worker = cluster.add_node(num_gpus=1)
raylet_pid = worker.all_processes["raylet"][0].process.pid
print(
    json.dumps({"address": cluster.address, "worker_id": worker.node_id, "raylet_pid": raylet_pid}),
    flush=True,
)
sys.stdin.read()
cluster.shutdown()
