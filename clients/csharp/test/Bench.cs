namespace Custody.Tests;

/// <summary>The program that the benchmark drives. clients/README.md describes its commands.</summary>
internal static class Bench
{
    public static async Task RunAsync(ISerializer serializer)
    {
        Command? Next() => Console.ReadLine() is { } line ? serializer.ReadMessage<Command>(line) : null;
        static void Answer(Command c, long result = 0) => Console.WriteLine($"{{\"id\": {c.Id}, \"result\": {result}}}");

        var (connect, hour) = (Next()!, TimeSpan.FromHours(1));
        var client = await CustodyClient.ConnectAsync(new() { Urls = connect.Urls, Token = connect.Token, Serializer = serializer, Lease = hour, Autosave = hour });
        var characters = client.Kind<Character>(connect.Kind);
        var (gold, bag) = (characters.Field(character => character.Gold), characters.Field(character => character.Bag));
        var sessions = await Task.WhenAll(Enumerable.Range(0, (int)connect.Amount).Select(i => characters.ClaimAsync($"p{i:D8}")));
        Answer(connect);
        BenchFeatures? features = null;
        while (Next() is { } c)
        {
            if (c.Op == "open") features = new(client, client.Kind<BenchFeatures.Rancher>(c.Kind));
            else if (features is not null)
            {
                Answer(c, await features.AnswerAsync(c));
                continue;
            }
            for (var i = 0; c.Op == "update" && i < c.Amount; i++) sessions[0].TryUpdate(character => character.Gold++);
            for (var i = 0; c.Op == "field" && i < c.Amount; i++) sessions[0].TryUpdate(gold, had => had + 1);
            if (c.Op == "save") await Task.WhenAll(sessions.Select(session => SaveAsync(session, bag, c.Amount)));
            if (c.Op == "close") await client.CloseAsync();
            Answer(c);
        }
    }

    private static async Task SaveAsync(Session<Character> session, Field<Character, List<Item>> bag, long times)
    {
        for (var i = 0; i < times; i++)
        {
            await session.UpdateAsync(bag, items =>
            {
                items[0].Count++;
                return items;
            });
            await session.SaveAsync();
        }
    }

    internal sealed class Character
    {
        public string Name = "";
        public long Gold;
        public Position Position = new();
        public List<Item> Bag = [], Equipment = [], Bank = [], Materials = [];
        public List<Progress> Quests = [], Skills = [], Achievements = [], Reputation = [];
        public List<Friend> Friends = [];
    }

    internal sealed class Position
    {
        public string Zone = "";
        public double X, Y, Z;
    }

    internal sealed class Item
    {
        public long ID, Count;
        public string Template = "";
        public int Slot, Durability;
        public bool Bound;
    }

    internal sealed class Progress
    {
        public string Key = "";
        public int Stage;
        public long Points;
        public long UpdatedAtMs;
        public bool Done;
    }

    internal sealed class Friend
    {
        public long ID;
        public string Name = "", Note = "";
    }
}
