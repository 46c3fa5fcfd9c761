"""Re-ranking: a kNN proposes candidate classes, and small neural networks put them in order.

Start at reranker.py. The networks' inputs come from each class's statistics (profiles.py), and they
are trained on backtests.py. batch_mode.py scores rows that are predicted together.
"""
