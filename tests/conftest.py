import os

# Merely importing onnxruntime would otherwise report to its makers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
