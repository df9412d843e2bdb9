package main

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const (
	variablePrefix = "URINGMQ_"
	// namesrvVariable is RocketMQ's own name for the list of name servers.
	namesrvVariable = "NAMESRV_ADDR"

	// originAnnotation names the variable or the key that has set a flag.
	originAnnotation = "origin"
	// excludesAnnotation lists the flags that a flag cannot go with.
	excludesAnnotation = "excludes"
)

// These flags mean something else from one command to the next, so their variables have the command's name in them.
var (
	ambiguousEverywhere = []string{"broker", "consume", "count", "force", "from", "key", "mode", "ordered", "queue", "retries", "start", "tag", "to", "topic", "type", "yes"}
	ambiguousIn         = map[string][]string{
		"namesrv":      {"listen"},
		"redrive":      {"commit"},
		"topic create": {"permission", "queues"},
		"topic alter":  {"permission", "queues"},
		"transactions": {"commit", "id", "rollback"},
		"bench":        {"commit-wait", "compress", "dir", "flush", "flush-interval", "io", "json"},
		"bench flush":  {"commit-wait", "compress", "dir", "flush-interval", "inflight", "io", "json", "layer", "size"},
	}
)

// variableOf names the environment variable for a flag of cmd.
func variableOf(cmd *cobra.Command, flag string) string {
	_, command, _ := strings.Cut(cmd.CommandPath(), " ")
	if slices.Contains(ambiguousEverywhere, flag) || slices.Contains(ambiguousIn[command], flag) {
		flag = command + " " + flag
	}
	return variableName(flag)
}

func variableName(words string) string {
	return variablePrefix + strings.ToUpper(strings.NewReplacer("-", "_", " ", "_").Replace(words))
}

// serviceLink matches the variables that Kubernetes makes for a service whose name starts with uringmq.
var serviceLink = regexp.MustCompile(`_(PORT|SERVICE_HOST)(_|$)`)

// unknownVariables lists the variables that have our prefix and belong to no flag.
func unknownVariables(root *cobra.Command) (unknown []string) {
	known := append(variablesOf(root), variableName("secret-key")) // a secret has no flag
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(strings.ToUpper(name), variablePrefix) && !slices.Contains(known, name) && !serviceLink.MatchString(name) {
			unknown = append(unknown, name)
		}
	}
	return unknown
}

func variablesOf(cmd *cobra.Command) (names []string) {
	for _, flag := range flagsOf(cmd.Flags()) {
		names = append(names, variableOf(cmd, flag.Name))
	}
	for _, sub := range cmd.Commands() {
		names = append(names, variablesOf(sub)...)
	}
	return names
}

func flagsOf(set *pflag.FlagSet) (flags []*pflag.Flag) {
	set.VisitAll(func(flag *pflag.Flag) {
		if flag.Name != "help" && flag.Name != "version" {
			flags = append(flags, flag)
		}
	})
	return flags
}

// applyEnvironment sets the flags that the command line has left open. An empty variable counts as none.
func applyEnvironment(cmd *cobra.Command, _ []string) error {
	for _, flag := range slices.DeleteFunc(flagsOf(cmd.Flags()), func(flag *pflag.Flag) bool { return isDecided(cmd, flag) }) {
		variable := variableOf(cmd, flag.Name)
		if flag.Name == "namesrv" && variableText(variable) == "" {
			variable = namesrvVariable
		}
		if text := variableText(variable); text != "" {
			if err := setFlag(flag, text, variable); err != nil {
				return err
			}
		}
	}
	return nil
}

func variableText(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// markExclusive makes it an error to give both flags. The variable of one gives way if the command line has the other.
func markExclusive(cmd *cobra.Command, a, b string) {
	cmd.MarkFlagsMutuallyExclusive(a, b)
	for name, other := range map[string]string{a: b, b: a} {
		flag := cmd.Flags().Lookup(name)
		annotate(flag, excludesAnnotation, annotation(flag, excludesAnnotation)+" "+other)
	}
}

// isDecided reports whether flag is set, or another that it cannot go with.
func isDecided(cmd *cobra.Command, flag *pflag.Flag) bool {
	return flag.Changed || slices.ContainsFunc(strings.Fields(annotation(flag, excludesAnnotation)), cmd.Flags().Changed)
}

// setFlag gives flag a value from elsewhere than the command line.
func setFlag(flag *pflag.Flag, text, origin string) error {
	if err := flag.Value.Set(text); err != nil {
		return fmt.Errorf("%s has a bad value for --%s: %w", origin, flag.Name, err)
	}
	flag.Changed = true
	annotate(flag, originAnnotation, origin)
	return nil
}

func annotate(flag *pflag.Flag, key, text string) {
	if flag.Annotations == nil {
		flag.Annotations = map[string][]string{}
	}
	flag.Annotations[key] = []string{text}
}

func annotation(flag *pflag.Flag, key string) string { return strings.Join(flag.Annotations[key], "") }

// withOrigins adds the flags that a variable or a file has set, since an error speaks of flags and the command line does not show these.
func withOrigins(flags *pflag.FlagSet, err error) error {
	var origins []string
	for _, flag := range flagsOf(flags) {
		if origin := annotation(flag, originAnnotation); origin != "" {
			origins = append(origins, "--"+flag.Name+" is set by "+origin)
		}
	}
	if len(origins) == 0 {
		return err
	}
	return fmt.Errorf("%w\n(%s)", err, strings.Join(origins, "; "))
}
