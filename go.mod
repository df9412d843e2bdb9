module github.com/uringmq/uringmq

go 1.26.0

require (
	github.com/dustin/go-humanize v1.1.0
	github.com/zeebo/xxh3 v1.2.1
	golang.org/x/sys v0.50.0
)
