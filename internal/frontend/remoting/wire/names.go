package wire

// What uringmq adds to a registration, so that a broker's name stays with its store.
const (
	// FieldStore is the same for all the replicas of a store, and for no other.
	FieldStore = "uringmqStore"
	// FieldRival, in the response, is the address of a node that was refused this one's id.
	FieldRival = "uringmqRival"
	// NameInUse is the response code for a name or an id that another node has.
	NameInUse = 9001
)
