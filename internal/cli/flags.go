package cli

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cairn/cairn/internal/base/span"
)

// otherVariable is the annotation of a flag that has a customary variable beside Cairn's own.
const otherVariable = "cairn_other_variable"

// fromVariable is the annotation of a flag whose value came from the environment.
const fromVariable = "cairn_from_variable"

// Typed reports whether a flag was given on the command line itself.
func Typed(f *pflag.Flag) bool { return f.Changed && f.Annotations[fromVariable] == nil }

// AlsoReads makes a flag read a variable such as NATS_URL, after CAIRN_<FLAG>.
func AlsoReads(flags *pflag.FlagSet, name, variable string) {
	_ = flags.SetAnnotation(name, otherVariable, []string{variable}) // the caller has just added the flag
}

// ReadEnv fills the flags that the command line left out from CAIRN_<FLAG>. They
// then count as changed. [Run] calls it; a completion function must do so itself.
func ReadEnv(cmd *cobra.Command) error {
	var problem error
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if f.Name == "help" || f.Name == "version" {
			return
		}
		own := "CAIRN_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		for _, variable := range append([]string{own}, f.Annotations[otherVariable]...) {
			if value := os.Getenv(variable); value != "" && !f.Changed {
				if err := cmd.Flags().Set(f.Name, value); err != nil {
					problem = Usagef("%s: %w", variable, err)
				}
				_ = cmd.Flags().SetAnnotation(f.Name, fromVariable, []string{variable}) // the flag exists
			}
		}
	})
	return problem
}

func suggestFlag(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok || unknown.GetSpecifiedShortnames() != "" {
		return err
	}
	best, distance := "", 3
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if d := levenshtein.ComputeDistance(f.Name, unknown.GetSpecifiedName()); d < distance && !f.Hidden {
			best, distance = f.Name, d
		}
	})
	if best == "" {
		return err
	}
	return fmt.Errorf("%w; did you mean --%s?", err, best)
}

// Duration adds a flag for a length of time that is not negative. Use it in place of flags.DurationVar.
func Duration(flags *pflag.FlagSet, p *time.Duration, name string, value time.Duration, usage string) {
	*p = value
	flags.Var((*duration)(p), name, usage)
}

type duration time.Duration

func (d *duration) Type() string { return "duration" }

func (d *duration) String() string {
	if *d == 0 {
		return "0" // which help leaves out
	}
	return span.Format(time.Duration(*d))
}

func (d *duration) Set(text string) error {
	value, err := ParseDuration(text)
	*d = duration(value)
	return err
}

// ParseDuration reads a length of time that is not negative, with errors that say what to type.
func ParseDuration(text string) (time.Duration, error) {
	value, err := span.Parse(text)
	if err != nil {
		return 0, fmt.Errorf("it %w", err)
	}
	return value, nil
}

// Positive adds a flag for a whole number of 1 or more. A default of 0 stands for "not set".
func Positive(flags *pflag.FlagSet, p *int, name string, value int, usage string) {
	*p = value
	flags.Var((*positive)(p), name, usage)
}

type positive int

func (p *positive) Type() string   { return "int" }
func (p *positive) String() string { return strconv.Itoa(int(*p)) }

func (p *positive) Set(text string) error {
	// 32 bits with room to spare, since NATS keeps sizes in that many.
	value, err := strconv.ParseInt(text, 10, 31)
	if err != nil || value < 1 {
		return fmt.Errorf("use a whole number from 1 to %d", 1<<30-1)
	}
	*p = positive(value)
	return nil
}

// Choice adds a flag that takes one of a few words, and completes them.
func Choice[T ~string](cmd *cobra.Command, flags *pflag.FlagSet, p *T, name string, value T, words []T, usage string) {
	*p = value
	c := &choice[T]{value: p}
	for _, word := range words {
		c.words = append(c.words, string(word))
	}
	flags.Var(c, name, usage+": "+strings.Join(c.words, ", "))
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(c.words, cobra.ShellCompDirectiveNoFileComp)) // the flag is new
}

type choice[T ~string] struct {
	value *T
	words []string
}

func (c *choice[T]) Type() string   { return "string" }
func (c *choice[T]) String() string { return string(*c.value) }

func (c *choice[T]) Set(text string) error {
	for _, word := range c.words {
		if word == text {
			*c.value = T(text)
			return nil
		}
	}
	return errors.New("use one of " + strings.Join(c.words, ", "))
}

// By adds --by, the name that a job, a schedule, a dependency or a rollout keeps for whoever changed it.
func By(flags *pflag.FlagSet) *string {
	name := "operator"
	if u, err := user.Current(); err == nil { // a container's user often has no name
		name = u.Username
	}
	return flags.String("by", name, "your `name`, recorded with the change")
}

// AddJSON adds --json to a command and all those under it.
func AddJSON(cmd *cobra.Command) {
	cmd.PersistentFlags().Bool("json", false, "print one JSON object a line")
}

// JSON reports whether --json is set.
func JSON(cmd *cobra.Command) bool {
	set, _ := cmd.Flags().GetBool("json") // a command without the flag prints no JSON
	return set
}
