package commands

import (
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/cairn/cairn/internal/cli"
	"github.com/cairn/cairn/internal/graph"
	"github.com/cairn/cairn/internal/graphfile"
)

func graphDrawCommand(o graphfile.Options) *cobra.Command {
	o.WithoutEnv = true
	return &cobra.Command{
		Use:   "draw PATH...",
		Short: "Print graph files as a Mermaid flowchart",
		Example: `  cairn graph draw order.yaml > order.mmd
  cairn graph draw graphs/ --json`,
		Args: somePaths,
		RunE: func(cmd *cobra.Command, paths []string) error {
			graphs, err := graphfile.Load(paths, o)
			if err != nil {
				return err
			}
			if !cli.JSON(cmd) {
				drawAll(cmd.OutOrStdout(), graphs)
				return nil
			}
			for _, g := range graphs {
				if err := cli.PrintJSON(cmd.OutOrStdout(), g.Shape()); err != nil {
					return err
				}
			}
			return nil
		},
	}
}

func drawAll(w io.Writer, graphs []*graph.Graph) {
	fmt.Fprintln(w, "flowchart TD")
	if len(graphs) == 1 {
		draw(w, graphs[0], "")
		return
	}
	for i, g := range graphs {
		fmt.Fprintf(w, "subgraph g%d [%s]\n", i, mermaidText(fmt.Sprintf("%s, version %d", g.Name, g.Version)))
		draw(w, g, fmt.Sprintf("g%d_", i))
		fmt.Fprintln(w, "end")
	}
}

// draw writes one graph. Names are not used as they are, since Mermaid reserves
// some (class, style, call) and reads -- in one as an edge.
func draw(w io.Writer, g *graph.Graph, prefix string) {
	id := func(name string) string {
		return prefix + "n_" + strings.NewReplacer("_", "__", "-", "_d").Replace(name)
	}
	shape := g.Shape()
	fmt.Fprintf(w, "  %sstart([start])\n", prefix)
	for _, n := range shape.Nodes {
		fmt.Fprintf(w, "  %s%s\n", id(n.Name), box(n))
	}
	for _, name := range shape.Start {
		fmt.Fprintf(w, "  %sstart --> %s\n", prefix, id(name))
	}
	for _, e := range shape.Edges {
		from := id(e.From)
		if e.From == "" {
			from = prefix + "any([any node])"
		}
		fmt.Fprintf(w, "  %s %s %s\n", from, arrow(e), id(e.To))
	}
	// A Shape has no edge for a route to the end, which a reader needs to see.
	for _, n := range g.Nodes {
		for _, route := range n.Routes {
			if len(route.To) == 0 {
				fmt.Fprintf(w, "  %s %s %sdone([\"end\"])\n", id(n.Name), arrow(graph.ShapeEdge{Label: route.Label}), prefix)
			}
		}
	}
}

func box(n graph.ShapeNode) string {
	notes := strings.Fields(n.Kind + " " + n.Subgraph)
	if n.Each {
		notes = append(notes, "for each")
	}
	if n.Join {
		notes = append(notes, "join")
	}
	text := n.Name
	if len(notes) > 0 {
		text += " (" + strings.Join(notes, " ") + ")"
	}
	if n.Subgraph != "" {
		return "[[" + mermaidText(text) + "]]"
	}
	return "[" + mermaidText(text) + "]"
}

func arrow(e graph.ShapeEdge) string {
	switch {
	case e.Kind == "error":
		return "-.->|on error|"
	case e.Kind == "undo":
		return "-.->|undo|"
	case e.Label != "":
		return "-->|" + mermaidText(e.Label) + "|"
	}
	return "-->"
}

// mermaidText quotes text, with Mermaid's entity codes for all that it or HTML might act on.
func mermaidText(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" .,_-()=!?/+", r) {
			out.WriteRune(r)
		} else {
			fmt.Fprintf(&out, "#%d;", r)
		}
	}
	return `"` + out.String() + `"`
}
