"""The way of a request through the gateway. `assembly.py` lists the stages in their order."""
