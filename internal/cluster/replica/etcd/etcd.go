// Package etcd keeps a replica set's state under one key of etcd.
package etcd

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	"github.com/uringmq/uringmq/internal/cluster/replica"
	"github.com/uringmq/uringmq/internal/frontend/identity"
)

// A Store is a replica.MetadataStore.
type Store struct {
	client *clientv3.Client
	key    string
}

// Open does not wait for a connection. It uses the identity with https:// endpoints.
func Open(endpoints []string, id *identity.Identity, cluster, broker string) (*Store, error) {
	// By default gRPC backs off to two minutes, for which there would be no election after etcd's return.
	quickly := grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 2, Jitter: 0.2, MaxDelay: time.Second}, MinConnectTimeout: 2 * time.Second}
	options := []grpc.DialOption{grpc.WithConnectParams(quickly), grpc.WithChainUnaryInterceptor(noteCause)}
	if slices.ContainsFunc(endpoints, isSecure) {
		options = append(options, grpc.WithTransportCredentials(reloading{credentials.NewTLS(id.ClientConfig()), id}))
	}
	client, err := clientv3.New(clientv3.Config{
		Endpoints: endpoints, Logger: zap.NewNop(), DialOptions: options,
		DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: 2 * time.Second,
	})
	if err != nil {
		return nil, fmt.Errorf("etcd: %w", err)
	}
	return &Store{client, "/uringmq/" + url.PathEscape(cluster) + "/" + url.PathEscape(broker)}, nil
}

type causeKey struct{}

// noteCause keeps gRPC's account of a call that timed out, such as a refused certificate, which etcd's client drops.
func noteCause(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	err := invoke(ctx, method, request, reply, conn, options...)
	if cause, ok := ctx.Value(causeKey{}).(*string); ok && err != nil {
		if text := status.Convert(err).Message(); text != context.DeadlineExceeded.Error() {
			*cause = text
		}
	}
	return err
}

// Close ends the connections.
func (s *Store) Close() { _ = s.client.Close() } // no request is waiting

// Load reads through etcd's quorum.
func (s *Store) Load(ctx context.Context) (replica.State, error) {
	var cause string
	response, err := s.client.Get(context.WithValue(ctx, causeKey{}, &cause), s.key)
	if err != nil && cause != "" && ctx.Err() != nil {
		return replica.State{}, fmt.Errorf("%w (%s)", err, cause)
	} else if err != nil {
		return replica.State{}, err
	}
	return s.decode(response.Kvs)
}

// Swap is a compare-and-swap on the key's revision. It relies on a missing key having the revision 0.
func (s *Store) Swap(ctx context.Context, next replica.State) (replica.State, bool, error) {
	value, err := json.Marshal(next)
	if err != nil {
		return replica.State{}, false, err
	}
	response, err := s.client.Txn(ctx).If(clientv3.Compare(clientv3.ModRevision(s.key), "=", next.Revision)).
		Then(clientv3.OpPut(s.key, string(value))).Else(clientv3.OpGet(s.key)).Commit()
	if err != nil {
		return replica.State{}, false, err
	}
	if response.Succeeded {
		next.Revision = response.Header.Revision
		return next, true, nil
	}
	now, err := s.decode(response.Responses[0].GetResponseRange().Kvs)
	return now, false, err
}

// Watch also ends if the member of etcd that serves it loses its leader, since that one would miss changes.
func (s *Store) Watch(ctx context.Context, changed func()) {
	for range s.client.Watch(clientv3.WithRequireLeader(ctx), s.key, clientv3.WithCreatedNotify()) {
		changed()
	}
}

func (s *Store) decode(found []*mvccpb.KeyValue) (state replica.State, err error) {
	if len(found) == 0 {
		return state, nil
	}
	if err := json.Unmarshal(found[0].Value, &state); err != nil || state.Term < 1 {
		return replica.State{}, fmt.Errorf("the key %s does not hold a replica set's state: %.100q", s.key, found[0].Value)
	}
	state.Revision = found[0].ModRevision
	return state, nil
}
