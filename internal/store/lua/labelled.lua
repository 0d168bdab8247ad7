-- KEYS: the index of labels, its expiries. ARGV: entries. Returns 1.
addLabels(KEYS[1], KEYS[2], ARGV[1])
return 1
