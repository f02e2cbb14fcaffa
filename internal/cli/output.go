package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

const (
	formatText = "text"
	formatJSON = "json"
)

// format is the value of -o.
type format struct {
	value   string
	allowed []string
}

// addFormat adds -o to a command. The first format is the default.
func addFormat(cmd *cobra.Command, allowed ...string) *format {
	f := &format{value: allowed[0], allowed: allowed}
	cmd.Flags().VarP(f, "output", "o", "output format: "+strings.Join(allowed, ", "))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp)))
	return f
}

func (f *format) String() string { return f.value }
func (f *format) Type() string   { return "format" }

func (f *format) Set(value string) error {
	if !slices.Contains(f.allowed, value) {
		return fmt.Errorf("want one of: %s", strings.Join(f.allowed, ", "))
	}
	f.value = value
	return nil
}

// printable is a result that has a form for people, besides its JSON.
type printable interface {
	Print(io.Writer) error
}

func (f *format) print(out io.Writer, result printable) error {
	if f.value != formatJSON {
		return result.Print(out)
	}
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(result)
}
