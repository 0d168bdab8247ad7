package engine

// table is a decision written out. Its rows are read from the top, and the first that fits decides.
// F is a set of facts, one bit each.
type table[F ~uint32, A any] []row[F, A]

// row fits if every fact in when holds, and none in unless does.
type row[F ~uint32, A any] struct {
	when, unless F
	then         A
}

func (r row[F, A]) fits(facts F) bool { return facts&r.when == r.when && facts&r.unless == 0 }

// find relies on the last row having no conditions, which a test checks.
func (t table[F, A]) find(facts F) A {
	for _, r := range t[:len(t)-1] {
		if r.fits(facts) {
			return r.then
		}
	}
	return t[len(t)-1].then
}

// fact is f if it holds, and otherwise the empty set.
func fact[F ~uint32](f F, holds bool) F {
	if holds {
		return f
	}
	return 0
}
