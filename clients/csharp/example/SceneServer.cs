using Custody;

namespace Example;

internal class Inventory : IHoldings
{
    public List<string> Items { get; set; } = [];

    public void Assets(Tally tally) => Items.ForEach(item => tally.Add($"item/{item}", 1));
}

internal sealed class Character : Inventory
{
    public float X { get; set; }
}

/// <summary>One game server, which has the characters in its scene.</summary>
internal sealed class SceneServer : IAsyncDisposable
{
    private readonly string name;
    private readonly CustodyClient custody;
    private readonly Kind<Character> characters;
    private readonly Kind<Inventory> banks;
    private readonly Field<Character, float> position;

    private SceneServer(string name, CustodyClient custody)
    {
        (this.name, this.custody) = (name, custody);
        (characters, banks) = (custody.Kind<Character>("character"), custody.Kind<Inventory>("bank"));
        position = characters.Field(character => character.X);
    }

    public static async Task<SceneServer> StartAsync(string name) => new(name, await CustodyClient.ConnectAsync(new()
    {
        Urls = [Environment.GetEnvironmentVariable("CUSTODY_URL") ?? "http://127.0.0.1:7480"],
        Token = Environment.GetEnvironmentVariable("CUSTODY_TOKEN"),
        Name = name,
    }));

    public async Task<Session<Character>> LoginAsync(string id)
    {
        var session = await characters.ClaimOrCreateAsync(id, new() { Items = ["sword", "shield"] }, new()
        {
            OnWanted = _ => Console.Out.WriteLineAsync($"{name}: she is leaving"), // a game would despawn her here
        });
        var character = session.Read();
        Console.WriteLine($"{name}: she logs in at {character.X} with {string.Join(", ", character.Items)}");
        return session;
    }

    /// <summary>Moves the character in memory. While a transaction has her, she stands still.</summary>
    public void Tick(Session<Character> session, float step) => session.TryUpdate(position, x => x + step);

    /// <summary>Moves an item to the bank. It is fenced: the commit is refused unless this server still holds the character.</summary>
    public Task BankAsync(Session<Character> session, string item) => custody.TxAsync([session], async tx =>
    {
        if (!tx.Edit(session).Items.Remove(item)) throw new InvalidOperationException($"she has no {item}");
        try
        {
            (await tx.EditAsync(banks, session.Id)).Items.Add(item);
        }
        catch (CustodyException error) when (error.Code == ErrorCode.NotFound)
        {
            tx.Create(banks, session.Id, new() { Items = [item] });
        }
    });

    public async Task LogoutAsync(Session<Character> session)
    {
        await session.ReleaseAsync();
        Console.WriteLine($"{name}: she logs out, and her bank has {string.Join(", ", (await banks.GetAsync(session.Id)).Value.Items)}");
    }

    public ValueTask DisposeAsync() => custody.DisposeAsync();
}
