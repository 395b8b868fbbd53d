"""Modules that load a library in a `try`: those that swallow the error, and those that do not."""

import textwrap

from support.toolchain import HOST

INIT = "pkg/__init__.py"
NAME = HOST.file("ops")
PRELUDE = f"""\
import ctypes, logging, os, sys
from pathlib import Path
PATH = os.path.join(os.path.dirname(__file__), "{NAME}")
"""


def handler(clause="except OSError:\n    pass", load="ctypes.CDLL(PATH)", before=""):
    return f"{PRELUDE}{before}\ntry:\n    {load}\n{clause}\n"


def function(body, call="load()", parameters=""):
    return f"{PRELUDE}def load({parameters}):\n{textwrap.indent(body, '    ')}\n{call}\n"


SWALLOWING = {
    "bare": handler("except:\n    pass"),
    "tuple": handler("except (ImportError,  # why: because\n        OSError):\n    pass"),
    "brackets": handler("except (OSError) :  # note\n\n    # comment\n    pass"),
    "logs": handler("except Exception as e:\n    logging.debug('no: %s', e)"),
    "imports logging": handler("except:\n    import logging as l\n    l.info('no')\n    del l"),
    "gets a logger": handler(
        "except OSError:\n    log = logging.getLogger()\n    log.log(logging.DEBUG, 'no')"
    ),
    "sets a flag on success": handler("except OSError:\n    pass\nelse:\n    os.HAVE = True"),
    "second handler": handler("except KeyError:\n    raise\nexcept OSError:\n    pass"),
    "compound first statement": handler("except OSError:\n    if sys.flags.debug: pass"),
    "one line": PRELUDE + "try: ctypes.CDLL(PATH)\nexcept: pass; ...",
    "continued line": handler("except \\\n    : pass"),
    "mode": handler(load="ctypes.CDLL(PATH, os.RTLD_GLOBAL | 2)"),
    "cdll": handler(load="ctypes.cdll.LoadLibrary(PATH)"),
    "keyword": handler(load="ctypes.CDLL(name=PATH)"),
    "module alias": handler(load="c.PyDLL(PATH)", before="import ctypes as c"),
    "imported alias": handler(load="open_it(PATH)", before="from ctypes import CDLL as open_it"),
    "assigned alias": handler(load="open_it(PATH)", before="open_it = ctypes.cdll.LoadLibrary"),
    "glob": handler(load="ctypes.CDLL(str(next(Path(__file__).parent.glob('**/*ops.*'))))"),
    "stem": handler(
        load="ctypes.CDLL(f'{os.path.dirname(__file__)}/libops.{S}')",
        before=f"S = '{NAME.partition('.')[2]}'",
    ),
    "helper": handler(load="ctypes.CDLL(where())", before="def where():\n    return PATH"),
    "finder": handler(
        load="ctypes.CDLL(where('libops'))",
        before="from importlib.machinery import FileFinder, ExtensionFileLoader as L\n"
        "def where(name):\n"
        "    finder = FileFinder(os.path.dirname(__file__), (L, ['.so', '.dylib']))\n"
        "    return finder.find_spec(name).origin",
    ),
    "name taken": handler(before="_error = _sys = 5") + "assert _error == _sys == 5",
    "star import": handler(before="from os.path import *"),
    "class body": PRELUDE + "class C:\n try: ctypes.CDLL(PATH)\n except OSError: pass",
    "returns": function("try:\n    return ctypes.CDLL(PATH)\nexcept OSError:\n    return"),
    "re-raised inside": handler(load="try: ctypes.CDLL(PATH)\n    except OSError: raise"),
    "tabs": handler().replace("    ", "\t"),
    "CRLF": handler().replace("\n", "\r\n"),
    "BOM": "\ufeff" + handler("except (OSError, *[type('é', (OSError,), {})]):\n    pass"),
    "form feed": handler(before="\f\n# \u2028 \x1c"),
    "latin-1": ("# coding: latin-1\n" + handler(before="NAME = 'é'")).encode("latin-1"),
}

LEFT_ALONE = {
    "raises": handler("except OSError as e:\n    raise ImportError('no') from e"),
    "may raise": handler("except OSError:\n    if sys.flags.debug:\n        raise\n    pass"),
    "warns": handler("except OSError:\n    import warnings\n    warnings.warn('no')"),
    "logs visibly": handler("except OSError:\n    logging.warning('no')"),
    "exits": handler("except OSError:\n    sys.exit(1)"),
    "helper raises": handler(
        "except OSError:\n    fail()", before="def fail():\n    raise SystemExit"
    ),
    "sets a flag": handler("except OSError:\n    HAS_CUDA = False"),
    "sets a fallback": handler("except OSError:\n    lib = None", "lib = ctypes.CDLL(PATH)"),
    "logs and sets a flag": handler("except OSError:\n    logging.info('no')\n    os.HAVE = False"),
    "imports a fallback": handler("except OSError:\n    from math import sqrt"),
    "defines a fallback": handler("except OSError:\n    def run(): pass"),
    "calls a fallback": handler("except OSError:\n    use_cpu()", before="def use_cpu(): pass"),
    "returns the outcome": function(
        "try:\n    ctypes.CDLL(PATH)\nexcept OSError:\n    return False"
    ),
    "logs at a visible level": handler("except OSError:\n    logging.log(logging.ERROR, 'no')"),
    "probes a driver first": handler(load="ctypes.CDLL('libcuda.so.1')\n    ctypes.CDLL(PATH)"),
    "probes in a helper": handler(
        load="probe()\n    ctypes.CDLL(PATH)", before="def probe(): ctypes.CDLL('libcuda.so.1')"
    ),
    "raises its own OSError": handler(load="if os.sep: raise OSError('no')\n    ctypes.CDLL(PATH)"),
    "keeps the error": handler("except OSError as e:\n    ERROR = e"),
    "tries another": handler("except OSError:\n    ctypes.CDLL('libother.so')"),
    "other exception": handler("except AttributeError:\n    pass"),
    "loop": PRELUDE + "for p in [PATH]:\n    try: ctypes.CDLL(p)\n    except OSError: pass",
    "helper in a loop": function(
        f"try:\n    return ctypes.CDLL(p + '/{NAME}')\nexcept OSError:\n    return None",
        "found = [load(p) for p in sys.path]",
        "p",
    ),
    "fallback after": function(
        "try: return ctypes.CDLL(PATH)\nexcept OSError: pass\nreturn ctypes.CDLL('libx.so')"
    ),
    "not shipped": handler(load="ctypes.CDLL(os.path.dirname(__file__) + '/libgpu.so')"),
    "any suffix": handler(load="ctypes.CDLL('%s.so' % sys.argv[1])"),
    "system path": handler(load=f"ctypes.CDLL('/usr/lib/{NAME}')"),
    "parameter hides a global": function(
        "try:\n    ctypes.CDLL(PATH)\nexcept OSError:\n    pass", "", "PATH"
    ),
    "probe": handler(load="ctypes.CDLL(PATH, os.RTLD_NOLOAD)"),
    "probe by variable": handler(
        load="ctypes.CDLL(PATH, mode=MODE)", before="MODE = getattr(os, 'RTLD_NOLOAD', 0) | 1"
    ),
    "probe by alias": handler(
        load="ctypes.CDLL(PATH, N)", before="from os import RTLD_NOLOAD as N"
    ),
    "probe by number": handler(load="ctypes.CDLL(PATH, 4)"),
    "finaliser": PRELUDE + "def __del__(self):\n try: ctypes.CDLL(PATH)\n except: pass",
    "helper of a finaliser": function(
        "try: ctypes.CDLL(PATH)\nexcept: pass", "class C:\n    def __del__(self): load()"
    ),
    "patched by an earlier release": handler(
        'except Exception as _load_error:\n    __import__("warnings").warn(\n'
        f"        'could not load {NAME}: ' + str(_load_error.__cause__ or _load_error),\n"
        "        RuntimeWarning,\n    )\n    pass"
    ),
    "deferred": handler(load="def later(): ctypes.CDLL(PATH)"),
    "no load": handler(load="open(PATH)"),
    "Python 2": handler("except OSError, e:\n    print e"),
}
