package record

// Format is the version of the stored form. Each job and each dead letter states its own,
// and keeps it to its end, so jobs of several formats can lie side by side.
type Format int

// Newest is the format of the jobs that this release creates. It reads every earlier one too.
const Newest Format = 2

// Newer reports whether a later release wrote the format. This one must leave such a job untouched.
func (f Format) Newer() bool { return f > Newest }

// KeysFollowInput reports whether a job's keys depend on its input. A job in format 1 ends under the keys that it began with.
func (f Format) KeysFollowInput() bool { return f != 1 }

// SavesSpace reports whether a job's writes may reach inside fields, its old results go, and its runs leave its
// past unread. A worker of release 1 may take a job in format 1 over, and knows none of that.
func (f Format) SavesSpace() bool { return f != 1 }

// HasEveryIntent reports whether every call of a job was on record before it left.
// In format 1, a keyed call may have been recorded only when it returned.
func (f Format) HasEveryIntent() bool { return f != 1 }
