package broker

// Meters are what the broker counts for /metrics. They outlive it.
type Meters struct{}
