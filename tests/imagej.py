"""Running the real ImageJ."""

import shutil
import subprocess
from pathlib import Path

import pytest

JAR = Path("/usr/share/java/ij.jar")
needs_imagej = pytest.mark.skipif(
    not (JAR.exists() and shutil.which("javac")), reason="needs Debian's libij-java and a JDK"
)


def run(program, *files):
    options = ["-Djava.awt.headless=true", "-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8"]
    source = Path(__file__).with_name("files") / f"{program}.java"
    return subprocess.check_output(
        ["java", *options, "-cp", JAR, source, *files], encoding="utf-8"
    ).splitlines()
