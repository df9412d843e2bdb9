package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/uringmq/uringmq/internal/base/choice"
	"github.com/uringmq/uringmq/internal/base/escape"
	"github.com/uringmq/uringmq/internal/cluster/replica"
	"github.com/uringmq/uringmq/internal/cluster/replica/etcd"
	"github.com/uringmq/uringmq/internal/frontend/identity"
	"github.com/uringmq/uringmq/internal/node"
)

const etcdTimeout = 3 * time.Second

func addReplicaFlags(flags *pflag.FlagSet, r *node.Replicas) {
	flags.Var(choiceFlag("role", node.Roles)(&r.Role), "role", "a fixed part among replicas: "+choice.List(node.Roles...))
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
	var urls []string
	var cluster, brokerName, master, forget string
	var asJSON bool
	var source, etcdSource identity.Source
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
			if master != "" {
				status, err = replica.AskStatus(cmd.Context(), id, master)
			} else {
				status, err = electedStatus(cmd.Context(), id, urls, etcdSource, cluster, brokerName)
			}
			if forget != "" && (err == nil || master != "") {
				return forgetMember(cmd, id, status, master, forget)
			}
			if err != nil {
				return errors.New(escape.Line(err.Error())) // it can quote another node
			}
			if asJSON {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(status)
			}
			return writeStatus(cmd.OutOrStdout(), status)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	addEtcdFlag(flags, &urls, "the etcd of a set that elects its leader")
	flags.StringVar(&cluster, "cluster", node.DefaultCluster, "that set's cluster")
	flags.StringVar(&brokerName, "broker-name", node.DefaultBrokerName, "and its broker name")
	flags.StringVar(&master, "master", "", "or the replica address of a master with a fixed role")
	flags.StringVar(&forget, "forget", "", "retire the stopped node at this replica `address`; without a leader, give --master any running node's")
	flags.BoolVar(&asJSON, "json", false, "print JSON instead of a table")
	addClientFlags(flags, &source)
	addEtcdTLSFlags(flags, &etcdSource)
	cmd.MarkFlagsOneRequired("etcd", "master")
	cmd.MarkFlagsMutuallyExclusive("etcd", "master")
	cmd.MarkFlagsMutuallyExclusive("forget", "json")
	return cmd
}

// forgetMember tells the node that was named, or else the leader.
func forgetMember(cmd *cobra.Command, id *identity.Identity, status *replica.Status, address, member string) error {
	if address == "" {
		address = status.Leader
	}
	if err := replica.Forget(cmd.Context(), id, address, member); err != nil {
		return errors.New(escape.Line(err.Error())) // it can quote another node
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), "retired", asText(member))
	return err
}

func electedStatus(ctx context.Context, id *identity.Identity, urls []string, etcdSource identity.Source, cluster, brokerName string) (*replica.Status, error) {
	atEtcd, err := identity.LoadForEtcd(etcdSource)
	if err = cmp.Or(err, etcd.CheckScheme(urls, etcdSource != identity.Source{})); err != nil {
		return nil, err
	}
	ledger, err := etcd.Open(urls, atEtcd, cluster, brokerName)
	if err != nil {
		return nil, err
	}
	defer ledger.Close()
	ctx, cancel := context.WithTimeout(ctx, etcdTimeout)
	defer cancel()
	state, err := ledger.Load(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot read etcd at %s: %w", strings.Join(urls, ","), err)
	} else if state.Term == 0 {
		return nil, fmt.Errorf("broker %q of cluster %q has never had a leader, or etcd has lost its state", brokerName, cluster)
	}
	status, err := replica.AskStatus(ctx, id, state.Leader.Address)
	if err != nil {
		status = &replica.Status{Term: state.Term, Leader: state.Leader.Address, Error: err.Error()}
		for _, n := range state.InSync {
			status.Nodes = append(status.Nodes, replica.NodeStatus{Address: n.Address, Leader: n == state.Leader, InSync: true})
		}
	}
	return status, nil
}

func writeStatus(out io.Writer, status *replica.Status) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	text := "leader " + asText(status.Leader)
	if status.Term > 0 {
		text += fmt.Sprint(", term ", status.Term)
	}
	if status.Error != "" {
		text += "\nThe leader cannot be asked, so this is etcd's record: " + asText(status.Error)
	}
	text += "\n\nNODE\tROLE\tIN SYNC\tLAG\n"
	for _, n := range status.Nodes {
		lag := "not connected"
		if status.Error != "" {
			lag = "unknown"
		} else if n.LagBytes != nil {
			lag = humanize.IBytes(uint64(*n.LagBytes))
		}
		text += fmt.Sprintf("%s\t%s\t%s\t%s\n", asText(n.Address), map[bool]string{true: "leader", false: "follower"}[n.Leader], map[bool]string{true: "yes", false: "no"}[n.InSync], lag)
	}
	_, err := io.WriteString(table, text)
	return errors.Join(err, table.Flush())
}
