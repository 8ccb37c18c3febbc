"""Put the pinned uv program at a path, with nothing but the standard library."""

import hashlib
import io
import os
import platform
import re
import sys
import zipfile
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import urlopen

version = re.findall(r"(?m)^uv==(\S+)", Path("constraints.txt").read_text())[0]
if not (index := os.environ.get("PIP_INDEX_URL")):
    sys.exit(
        "This Python comes without pip. Install uv or Debian's python3-venv, or set PIP_INDEX_URL "
        "to your package index, and try again."
    )
page = index.rstrip("/") + "/uv/"
wheel = rf"uv-{re.escape(version)}-[^\"#]*manylinux[^\"#]*{platform.machine()}\.whl"
links = re.findall(rf'href="([^"#]*{wheel})#sha256=(\w+)"', urlopen(page).read().decode())
if not links:
    sys.exit(f"The package index has no uv {version} for this machine. Install uv, and try again.")
link, digest = links[0]
content = urlopen(urljoin(page, link)).read()
if hashlib.sha256(content).hexdigest() != digest:
    sys.exit("The download of uv is damaged. Try again.")
program = Path(sys.argv[1])
program.write_bytes(zipfile.ZipFile(io.BytesIO(content)).read(f"uv-{version}.data/scripts/uv"))
program.chmod(0o755)
