"""Usage: python -m benchmarks.cpu [--tables=FOLDER] [-k WORDS] [other pytest options]

Runs the CPU benchmarks, then rewrites the tables and charts in the docs.
"""

import subprocess
import sys

from benchmarks import report, results

if __name__ == "__main__":
    command = [sys.executable, "-m", "pytest", results.ROOT / "benchmarks", "-m", "not cuda"]
    status = subprocess.call([*command, "-v", "--benchmark-quiet", *sys.argv[1:]])
    report.update()
    sys.exit(status)
