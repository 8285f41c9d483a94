"""What `gramscope demo` needs: a broker in this process, and a model of the simulated slides."""

from pathlib import Path

DEMO_BUNDLE = Path(__file__).with_name("demo.gsm")
