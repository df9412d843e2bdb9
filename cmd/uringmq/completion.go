package main

import (
	"strings"

	"github.com/spf13/cobra"
)

var completionExamples = map[string]string{
	"bash":       "  source <(uringmq completion bash)",
	"zsh":        `  uringmq completion zsh > "${fpath[1]}/_uringmq"`,
	"fish":       "  uringmq completion fish > ~/.config/fish/completions/uringmq.fish",
	"powershell": "  uringmq completion powershell | Out-String | Invoke-Expression",
}

// addCompletion gives root, which has all its commands, the one that writes a shell's script.
func addCompletion(root *cobra.Command) {
	offerValues(root)
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	completion.Short = "Write the script with which a shell completes commands, flags and their values"
	var examples []string
	for _, shell := range completion.Commands() {
		shell.Example = completionExamples[shell.Name()]
		examples = append(examples, shell.Example)
	}
	completion.Example = strings.Join(examples, "\n")
}

// offerValues has the shell offer each flag's choices, and file names only where one is wanted.
func offerValues(cmd *cobra.Command) {
	if cmd.ValidArgsFunction == nil && !strings.Contains(cmd.Use, ".json") {
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	for _, flag := range flagsOf(cmd.Flags()) {
		complete := cobra.NoFileCompletions
		if o, ok := flag.Value.(completableFlag); ok {
			complete = cobra.FixedCompletions(o.options, cobra.ShellCompDirectiveNoFileComp)
		} else if flag.Value.Type() == "string" {
			continue
		}
		_ = cmd.RegisterFlagCompletionFunc(flag.Name, complete) // it fails only for a flag that has its own
	}
	for _, sub := range cmd.Commands() {
		offerValues(sub)
	}
}
