package remoting

// Request codes.
const (
	SendMessage            = 10
	PullMessage            = 11
	QueryMessage           = 12
	QueryConsumerOffset    = 14
	UpdateConsumerOffset   = 15
	CreateTopic            = 17
	GetRuntimeInfo         = 28
	SearchOffsetByTime     = 29
	GetMaxOffset           = 30
	GetMinOffset           = 31
	GetEarliestStoreTime   = 32
	ViewMessageByID        = 33
	Heartbeat              = 34
	UnregisterClient       = 35
	SendMessageBack        = 36
	GetConsumerList        = 38
	NotifyConsumersChanged = 40
	LockQueues             = 41
	CheckClientConfig      = 46
	GetRoute               = 105
	SendMessageV2          = 310
	SendBatch              = 320
	LitePullMessage        = 361
)

// Response codes.
const (
	Success           = 0
	SystemError       = 1
	Busy              = 2
	UnknownRequest    = 3
	FlushTimeout      = 10
	IllegalMessage    = 13
	Unavailable       = 14
	NoPermission      = 16
	NoTopic           = 17
	NothingNew        = 19
	PullAgain         = 20
	OffsetMoved       = 21
	NotFound          = 22
	BadExpression     = 23
	NoSubscription    = 24
	StaleSubscription = 25
	BadParameter      = 29
)

// Bits of a pull's sysFlag.
const (
	PullCommits         = 1
	PullMayWait         = 2
	PullHasSubscription = 4
	PullClassFilter     = 8
)

// AutoCreateTopic is the topic whose route a producer borrows for one that does not exist yet.
const AutoCreateTopic = "TBW102"
