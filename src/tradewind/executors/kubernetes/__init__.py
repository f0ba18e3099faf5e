"""A pod for each launch."""

from tradewind.executors.kubernetes.executor import KubernetesExecutor

__all__ = ["KubernetesExecutor"]
