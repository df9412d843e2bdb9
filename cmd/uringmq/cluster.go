package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/uringmq/uringmq/internal/base/choice"
	"github.com/uringmq/uringmq/internal/base/escape"
	"github.com/uringmq/uringmq/internal/cluster/replica"
	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/node"
	"github.com/uringmq/uringmq/internal/tools/display"
	"github.com/uringmq/uringmq/internal/tools/replicaset"
)

func addReplicaFlags(flags *pflag.FlagSet, r *node.Replicas) {
	flags.Var(choiceFlag("role", node.Roles)(&r.Role), "role", "a fixed role among replicas: "+choice.List(node.Roles...))
	flags.Int64Var(&r.BrokerID, "broker-id", 0, "a slave's number, from 1")
	flags.StringVar(&r.Master, "master", "", "the replica address of a slave's master (default from the name servers)")
	addEtcdFlag(flags, &r.Etcd, "elect a leader, among the nodes of this broker name, through the etcd at these URLs")
	flags.IntVar(&r.MinInSync, "min-in-sync", node.DefaultMinInSync, "with --etcd or --role sync-master, how many nodes must have a message before it is acknowledged")
	flags.StringVar(&r.ReplicaListen, "replica-listen", "", "the address at which the other nodes of this broker name connect")
	flags.StringVar(&r.ReplicaAdvertise, "replica-advertise", "", "the host:port at which they reach it (default --replica-listen)")
}

func addEtcdFlag(flags *pflag.FlagSet, urls *[]string, usage string) {
	flags.Var(listFlag(urls, func(value *string) pflag.Value { return nameFlag(value, "URL", parseEtcdURL) }), "etcd", usage)
}

func parseEtcdURL(text string) (string, error) {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.Port() == "" {
		return "", errors.New("give URLs like http://10.0.0.1:2379, with commas between them")
	}
	return u.Scheme + "://" + u.Host, nil
}

func clusterCommand() *cobra.Command {
	var set replicaset.Set
	var forget string
	var asJSON bool
	var source identity.Source
	cmd := &cobra.Command{
		Use:   "cluster",
		Short: "Show a replica set: its leader, its term, who is in sync, and each node's lag",
		Example: `  uringmq cluster --etcd http://10.0.0.1:2379 --broker-name broker-a
  uringmq cluster --master 10.0.0.4:10912 --json
  uringmq cluster --etcd http://10.0.0.1:2379 --forget 10.0.0.6:10912`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			id, err := identity.Load(source)
			if err != nil {
				return err
			}
			var status *replica.Status
			if forget != "" {
				err = set.Forget(cmd.Context(), id, forget)
			} else {
				status, err = set.Status(cmd.Context(), id)
			}
			switch {
			case err != nil:
				return errors.New(escape.Line(err.Error())) // it can quote another node
			case forget != "":
				_, err = fmt.Fprintln(cmd.OutOrStdout(), "retired", escape.Quote(forget))
				return err
			case asJSON:
				return json.NewEncoder(cmd.OutOrStdout()).Encode(status)
			}
			return display.WriteStatus(cmd.OutOrStdout(), status)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	addEtcdFlag(flags, &set.Etcd, "the etcd of a set that elects its leader")
	flags.StringVar(&set.Cluster, "cluster", node.DefaultCluster, "that set's cluster")
	flags.StringVar(&set.BrokerName, "broker-name", node.DefaultBrokerName, "and its broker name")
	flags.StringVar(&set.Master, "master", "", "or the replica address of a master with a fixed role")
	flags.StringVar(&forget, "forget", "", "retire the stopped node at this replica `address`; without a leader, give --master any running node's")
	flags.BoolVar(&asJSON, "json", false, "print JSON instead of a table")
	addClientFlags(flags, &source)
	addEtcdTLSFlags(flags, &set.EtcdIdentity)
	cmd.MarkFlagsOneRequired("etcd", "master")
	markExclusive(cmd, "etcd", "master")
	markExclusive(cmd, "forget", "json")
	return cmd
}
