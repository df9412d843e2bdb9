package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is what Go records in a build: the commit's tag, or else its time and hash.
func version() string {
	name := "(unknown)"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		name = info.Main.Version
	}
	return fmt.Sprintf("%s %s %s/%s", name, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version of this build",
		Long: `Print the version, the Go release and the platform of this build.
The version is the tag of the commit that was built, or else that commit's time and hash, with +dirty if files were changed.
It is (devel) for a build from outside a Git clone.`,
		Example: "  uringmq version",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "uringmq", version())
			return err
		},
	}
}
