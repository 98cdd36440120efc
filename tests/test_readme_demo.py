import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.default_model
def test_the_first_command_finds_each_person_with_their_own_address_in_a_new_environment(tmp_path):
    command = re.search(r"```sh\n(.*?)\n```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[1]
    clone = tmp_path / "clone"
    shutil.copytree(ROOT, clone, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    process = subprocess.run(["bash", "-c", command], cwd=clone, stdout=subprocess.PIPE, check=True)
    result = json.loads(process.stdout.splitlines()[-1])
    assert [(person["name"], person["address"]) for person in result["data"]] == [
        ("Rosalind Achebe", "27 Larch Avenue"),
        ("Mateo Fuentes", "8 Weir Street"),
        ("Ingrid Solberg", "140 Cooper's Row"),
        ("Kenji Watanabe", "142 Cooper's Row"),
        ("Amara Diallo", "5 Tannery Court"),
        ("Owen Pritchard", "63 Heather Drive"),
    ]
    assert len(result["evidence"]) == 12 and not result["warnings"] and not result["problems"]
