package namesrv

import (
	"sync"

	"github.com/uringmq/uringmq/internal/broker/quota"
	"github.com/uringmq/uringmq/internal/frontend/remoting/wire"
)

const (
	maxValues = 4096
	// maxValueSize bounds a namespace, a key and its value together.
	maxValueSize = 8 << 10
	// valueCost is the memory of a value, and of a namespace, without their text.
	valueCost = 512
)

// values are what tools keep at a name server, such as the layout of an order
// topic. They are in memory only, and no route depends on them.
type values struct {
	memory *quota.Quota

	mu          sync.Mutex
	byNamespace map[string]map[string]string
	count       int
}

func (v *values) handle(args *wire.Args, w *wire.Builder) error {
	namespace, key := args.Text("namespace"), args.Text("key")
	if args.Err != nil {
		return args.Err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	switch old, known := v.byNamespace[namespace][key]; {
	case args.Code == wire.PutKV:
		return v.put(namespace, key, string(args.Field("value")))
	case args.Code == wire.DeleteKV:
		v.delete(namespace, key)
	case known:
		w.Text("value", old)
	default:
		return wire.Errorf(wire.NotFound, "namespace %q has no key %q", namespace, key)
	}
	return nil
}

func (v *values) put(namespace, key, value string) error {
	size := len(namespace) + len(key) + len(value)
	old, known := v.byNamespace[namespace][key]
	growth := int64(len(value) - len(old))
	if !known {
		growth = int64(valueCost + size)
	}
	switch err := v.memory.Check(growth, quota.High); {
	case size > maxValueSize:
		return wire.Errorf(wire.BadParameter, "the namespace, key and value have more than the limit of %d bytes", maxValueSize)
	case !known && v.count >= maxValues:
		return wire.Errorf(wire.SystemError, "the name server holds %d values, which is the limit", maxValues)
	case err != nil:
		return wire.Errorf(wire.SystemError, "the name server has no memory for the value: %v", err)
	case !known:
		v.count++
	}
	if v.byNamespace[namespace] == nil {
		v.byNamespace[namespace] = map[string]string{}
	}
	v.byNamespace[namespace][key] = value
	v.memory.Add(growth)
	return nil
}

func (v *values) delete(namespace, key string) {
	table := v.byNamespace[namespace]
	old, known := table[key]
	if !known {
		return
	}
	v.count--
	v.memory.Add(-int64(valueCost + len(namespace) + len(key) + len(old)))
	delete(table, key)
	if len(table) == 0 {
		delete(v.byNamespace, namespace)
	}
}

// list returns a namespace as a body, or nil if it is empty.
func (v *values) list(namespace string) []byte {
	v.mu.Lock()
	defer v.mu.Unlock()
	table := v.byNamespace[namespace]
	if len(table) == 0 {
		return nil
	}
	return wire.AppendJSON(nil, map[string]map[string]string{"table": table})
}
