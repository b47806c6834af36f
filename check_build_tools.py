"""Run by `make install` before anything is downloaded: sed_scores_eval has no wheel, and compiles C++."""

import os
import shlex
import subprocess
import sys
import sysconfig

if sys.platform == "darwin":
    REMEDY = "xcode-select --install"
else:
    REMEDY = "sudo apt install g++ python3-dev (Debian, Ubuntu), or sudo dnf install gcc-c++ python3-devel (Fedora)"


def lacking():
    """A compiler is really run, since macOS has a stand-in of that name even where there is none."""
    compiler = shlex.split(os.environ.get("CXX") or sysconfig.get_config_var("CXX") or "c++")[:1]
    headers = sysconfig.get_config_var("INCLUDEPY")
    for name, header in (("a C++ compiler", "vector"), ("Python's headers", "Python.h")):
        command = [*compiler, "-E", "-x", "c++", f"-I{headers}", "-"]
        try:
            subprocess.run(command, input=f"#include <{header}>\n".encode(), capture_output=True, check=True)
        except (OSError, subprocess.CalledProcessError):
            return name
    return None


# On Windows only the build itself can find Visual C++, and it says where to get it.
if sys.platform != "win32" and (missing := lacking()):
    sys.exit(f"modsed needs {missing} to install sed_scores_eval. Run: {REMEDY}")
