import os

# No test may reach a network, and a model must add in the same order in every process.
os.environ |= {"YOLO_OFFLINE": "true", "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
