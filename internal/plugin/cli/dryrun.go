package cli

import (
	"errors"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// dryRun is kubectl's flag --dry-run. Its values client and server mean the same here, since the commands must ask the cluster anyway.
type dryRun bool

func (d *dryRun) Type() string { return "string" }

func (d *dryRun) String() string {
	if *d {
		return "server"
	}
	return "none"
}

func (d *dryRun) Set(value string) error {
	if value != "none" && value != "client" && value != "server" {
		return errors.New("must be none, client or server")
	}
	*d = value != "none"
	return nil
}

func (d *dryRun) addFlag(cmd *cobra.Command, usage string) {
	cmd.Flags().VarPF(d, "dry-run", "", usage+". With client as with server, the API server checks it").NoOptDefVal = "server"
}

// option returns the field DryRun of a request's options.
func (d *dryRun) option() []string {
	if *d {
		return []string{metav1.DryRunAll}
	}
	return nil
}
