package record

// Format is the version of the stored form. Each job and each dead letter states its own,
// and keeps it to its end, so jobs of several formats can lie side by side.
type Format int

// Newest is the format of the jobs that this release creates. It reads every earlier one too.
const Newest Format = 1

// Newer reports whether a later release wrote the format. This one must leave such a job untouched.
func (f Format) Newer() bool { return f > Newest }
