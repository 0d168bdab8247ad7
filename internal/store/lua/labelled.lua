-- KEYS: the index of labels. ARGV: entries. Returns 1.
addLabels(KEYS[1], ARGV[1])
return 1
