package uring

// The kernel's side of the interface, from <linux/io_uring.h>.

const (
	opFsync  = 3
	opCancel = 14
	opRead   = 22
	opWrite  = 23
	opSend   = 26
	opRecv   = 27

	fsyncDataOnly  = 1 << 0
	recvPollFirst  = 1 << 0
	enterGetEvents = 1 << 0

	setupCompletionCount = 1 << 3
	setupSubmitAll       = 1 << 7
	setupSingleIssuer    = 1 << 12
	// setupDeferTaskRun arrived in Linux 6.1, after all else that the socket operations use.
	setupDeferTaskRun = 1 << 13

	featureSingleMmap = 1 << 0
	// featureCurrentPosition arrived in Linux 5.6, together with opRead and opWrite.
	featureCurrentPosition = 1 << 3

	mapRings   = 0
	mapEntries = 0x10000000
)

type setupParams struct {
	sqEntries, cqEntries uint32
	flags                uint32
	_                    [2]uint32
	features             uint32
	_                    [4]uint32
	sq                   struct {
		head, tail, mask uint32
		_                [3]uint32
		array            uint32
		_                [3]uint32
	}
	cq struct {
		head, tail, mask uint32
		_                [2]uint32
		entries          uint32
		_                [4]uint32
	}
}

type submission struct {
	opcode   uint8
	_        uint8
	priority uint16
	fd       int32
	offset   uint64
	address  uint64
	length   uint32
	flags    uint32
	userData uint64
	_        [3]uint64
}

type completion struct {
	userData uint64
	result   int32
	_        uint32
}
