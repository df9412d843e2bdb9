package wire

// Request codes.
const (
	SendMessage            = 10
	PullMessage            = 11
	QueryMessage           = 12
	QueryConsumerOffset    = 14
	UpdateConsumerOffset   = 15
	CreateTopic            = 17
	CreateTopics           = 18
	GetAllTopics           = 21
	UpdateBrokerConfig     = 25
	GetBrokerConfig        = 26
	GetRuntimeInfo         = 28
	SearchOffsetByTime     = 29
	GetMaxOffset           = 30
	GetMinOffset           = 31
	GetEarliestStoreTime   = 32
	ViewMessageByID        = 33
	Heartbeat              = 34
	UnregisterClient       = 35
	SendMessageBack        = 36
	EndTransaction         = 37
	CheckTransaction       = 39
	GetConsumerList        = 38
	NotifyConsumersChanged = 40
	LockQueues             = 41
	UnlockQueues           = 42
	CheckClientConfig      = 46
	PutKV                  = 100
	GetKV                  = 101
	DeleteKV               = 102
	RegisterBroker         = 103
	UnregisterBroker       = 104
	GetRoute               = 105
	GetClusterInfo         = 106
	PutGroup               = 200
	GetAllGroups           = 201
	GetTopicStats          = 202
	GetConsumerConnections = 203
	GetProducerConnections = 204
	WipeWritePerm          = 205
	GetTopicList           = 206
	DeleteGroup            = 207
	GetConsumeStats        = 208
	DeleteTopic            = 215
	DeleteRoute            = 216
	RegisterTopic          = 217
	ResetClientOffset      = 220
	GetClientOffsets       = 221
	ResetOffset            = 222
	GetConsumerStatus      = 223
	GetClusterTopics       = 224
	PutGroups              = 225
	GetTopicConsumers      = 300
	GetSystemRoutes        = 304
	GetSystemTopics        = 305
	CleanExpiredQueues     = 306
	GetConsumerRunningInfo = 307
	ConsumeDirectly        = 309
	SendMessageV2          = 310
	GetBrokerStats         = 315
	CleanUnusedTopics      = 316
	GetAllConsumeStats     = 317
	UpdateNamesrvConfig    = 318
	GetNamesrvConfig       = 319
	SendBatch              = 320
	QueryConsumeQueue      = 321
	QueryDataVersion       = 322
	ResumeTransaction      = 323
	SendReply              = 324
	SendReplyV2            = 325
	PushReply              = 326
	AddWritePerm           = 327
	GetAllProducers        = 328
	DeleteExpiredLog       = 329
	GetTopicConfig         = 351
	GetGroup               = 352
	LitePullMessage        = 361
	RecallMessage          = 370
	QueryAssignment        = 400
	SetRequestMode         = 401
	GetBrokerNodes         = 901
	BrokerHeartbeat        = 904
	GetReplicaStatus       = 907
	GetColdReadLimits      = 2003
	// ListTransactions is uringmq's own, since it keeps half messages in no topic that a tool could read.
	ListTransactions = 30001
	// These are uringmq's own too.
	ListTimers     = 30002
	GetSettings    = 30003
	DrainBroker    = 30004
	ExplainMessage = 30005
	MarkRedriven   = 30006
	// The requests of POP consumers.
	PopMessage          = 200050
	AckMessage          = 200051
	ChangeInvisibleTime = 200053
	AckBatch            = 200151
)

// Response codes.
const (
	Success           = 0
	SystemError       = 1
	Busy              = 2
	UnknownRequest    = 3
	FlushTimeout      = 10
	NoSlave           = 11
	SlaveTimeout      = 12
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
	NoGroup           = 26
	BadParameter      = 29
	ConsumerOffline   = 206
	ClientTimeout     = 207
	PollingFull       = 209
	PollingTimeout    = 210
	IllegalOperation  = 604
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

// ErrRemoteConfig is the response to a request to change a server's configuration.
var ErrRemoteConfig = Errorf(NoPermission, "the configuration cannot be changed remotely: change the file of --config and send SIGHUP, or start uringmq again with other flags")

// IsSend reports whether a request's code is that of a producer's send.
func IsSend(code int) bool { return code == SendMessage || code == SendMessageV2 || code == SendBatch }
