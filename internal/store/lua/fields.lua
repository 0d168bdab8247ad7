-- Changes a hash. KEYS: the hash. ARGV: a batch. Returns 1.
storeBatch(KEYS[1], 1, #ARGV)
return 1
