// Drives franz-go.
package main

import (
	"context"
	"fmt"

	. "drivers/driver"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

type franz struct{}

var background = context.Background()

func main() { Run(franz{}) }

func connect(options ...kgo.Opt) *kgo.Client {
	if config := TLS(); config != nil {
		login := scram.Auth{User: User, Pass: Password}.AsSha512Mechanism()
		options = append(options, kgo.DialTLSConfig(config), kgo.SASL(login))
	}
	return Must(kgo.NewClient(append(options, kgo.SeedBrokers(Address), kgo.ClientID("driver"))...))
}

func (franz) Produce(topic, codec string, idempotent bool, records [][]string) {
	codecs := map[string]kgo.CompressionCodec{
		"none":   kgo.NoCompression(),
		"gzip":   kgo.GzipCompression(),
		"snappy": kgo.SnappyCompression(),
		"lz4":    kgo.Lz4Compression(),
		"zstd":   kgo.ZstdCompression(),
	}
	options := []kgo.Opt{kgo.DefaultProduceTopic(topic), kgo.ProducerBatchCompression(codecs[codec])}
	if !idempotent {
		options = append(options, kgo.DisableIdempotentWrite())
	}
	client := connect(options...)
	defer client.Close()
	var batch []*kgo.Record
	for _, fields := range records {
		record := kgo.KeyStringRecord(fields[0], fields[1])
		record.Headers = []kgo.RecordHeader{{Key: fields[2], Value: []byte(fields[3])}}
		batch = append(batch, record)
	}
	Check(client.ProduceSync(background, batch...).FirstErr())
}

func (franz) Consume(ctx context.Context, topic, group string, left int) {
	report := func(event string) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, moved map[string][]int32) {
			fmt.Println(event, Numbers(moved[topic]))
		}
	}
	options := []kgo.Opt{
		kgo.ConsumeTopics(topic),
		kgo.ConsumerGroup(group),
		kgo.DisableAutoCommit(),
		kgo.OnPartitionsAssigned(report("assigned")),
		kgo.OnPartitionsRevoked(report("revoked")),
	}
	if Mode == "consumer" {
		options = append(options, kgo.ServerSideBalancer())
	}
	client := connect(options...)
	defer client.Close()
	for left > 0 {
		fetches := client.PollRecords(ctx, 1)
		if ctx.Err() != nil {
			return
		}
		Check(fetches.Err())
		for record := range fetches.RecordsAll() {
			header := record.Headers[0]
			fmt.Printf("record %d %d %s,%s,%s,%s\n",
				record.Partition, record.Offset, record.Key, record.Value, header.Key, header.Value)
			left--
			if err := client.CommitRecords(background, record); err != nil {
				fmt.Println("uncommitted", err)
			}
		}
	}
}

func (franz) Administer(command, subject string, rest []string) {
	admin := kadm.NewClient(connect())
	defer admin.Close()
	switch command {
	case "create":
		Must(admin.CreateTopic(background, Number(rest[0]), 1, map[string]*string{rest[1]: &rest[2]}, subject))
	case "partitions":
		for _, each := range Must(admin.ListTopics(background, subject))[subject].Partitions {
			fmt.Println(each.Partition, each.Leader)
		}
	case "settings":
		for _, entry := range Must(admin.DescribeTopicConfigs(background, subject))[0].Configs {
			fmt.Println(entry.Key, entry.MaybeValue())
		}
	case "alter":
		changes := []kadm.AlterConfig{{Op: kadm.SetConfig, Name: rest[0], Value: &rest[1]}}
		Check(Must(admin.AlterTopicConfigs(background, changes, subject))[0].Err)
	case "grow":
		Check(Must(admin.UpdatePartitions(background, int(Number(rest[0])), subject)).Error())
	case "delete":
		Must(admin.DeleteTopic(background, subject))
	case "groups":
		for group := range Must(admin.ListGroups(background)) {
			fmt.Println(group)
		}
	case "members":
		members(admin, subject)
	case "offsets":
		for partition, committed := range Must(admin.FetchOffsets(background, subject))[rest[0]] {
			fmt.Println(partition, committed.At)
		}
	case "delete-group":
		Must(admin.DeleteGroup(background, subject))
	default:
		panic(command)
	}
}

func members(admin *kadm.Client, name string) {
	if Mode == "consumer" {
		group := Must(admin.DescribeConsumerGroups(background, name))[name]
		Check(group.Err)
		for _, member := range group.Members {
			for _, owned := range member.Assignment.Sorted() {
				fmt.Println(group.State, member.ClientID, Numbers(owned.Partitions))
			}
		}
		return
	}
	group := Must(admin.DescribeGroups(background, name))[name]
	Check(group.Err)
	for _, member := range group.Members {
		if assignment, ok := member.Assigned.AsConsumer(); ok {
			for _, owned := range assignment.Topics {
				fmt.Println(group.State, member.ClientID, Numbers(owned.Partitions))
			}
		}
	}
}
