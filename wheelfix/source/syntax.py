from wheelfix.source.parsing import parse as parse
