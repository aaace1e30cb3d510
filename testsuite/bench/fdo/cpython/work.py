"""work.py PATTERN: tokenises, compiles and compares the modules of the library that match."""
import ast
import collections
import difflib
import glob
import io
import json
import os
import sys
import textwrap
import tokenize


def digest(text: str) -> int:
    tokens = tokenize.generate_tokens(io.StringIO(text).readline)
    words = collections.Counter(token.string for token in tokens)
    tree = ast.parse(text)
    compile(tree, "module", "exec")
    changes = difflib.unified_diff(text.splitlines(), ast.unparse(tree).splitlines())
    table = json.loads(json.dumps(words.most_common(200), indent=1))
    return len(list(changes)) + len(textwrap.wrap(" ".join(word for word, _ in table)))


for path in sorted(glob.glob(os.path.join(os.path.dirname(os.__file__), sys.argv[1]))):
    with open(path, encoding="utf-8") as module:
        print(os.path.basename(path), digest(module.read()))
