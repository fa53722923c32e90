using System.Diagnostics;
using System.Text;

namespace Custody.Tests;

/// <summary>Ordinary classes and ordinary mistakes.</summary>
internal sealed partial class Native
{
    /// <summary>Is a game that never closes its client.</summary>
    public static async Task LeaveAsync(ISerializer serializer, string kind)
    {
        var game = new Native(serializer, kind);
        await game.ConnectAsync();
        await (await game.HoldAsync("ada")).UpdateAsync(hero => hero.Gold = 7);
    }

    public async Task AnExitWithoutClosingSaves()
    {
        using var self = Process.GetCurrentProcess();
        using var game = Process.Start(self.MainModule!.FileName, $"\"{typeof(Native).Assembly.Location}\" leave {name}");
        await Task.Run(game.WaitForExit);
        Equal((0, 7L), (game.ExitCode, (await StoredAsync("ada")).Gold));
    }

    public async Task AnAsyncActionIsRefused()
    {
        var ada = await HoldAsync("ada");
        Action<Hero> buy = async hero =>
        {
            hero.Bag.Add("sword");
            await Task.Yield();
            hero.Gold -= 10;
        };
        await Fails(ErrorCode.Invalid, () => ada.UpdateAsync(buy));
        Equal(0, ada.Read().Bag.Count);
    }

    public async Task HiddenStateIsNotDroppedInSilence()
    {
        var kind = Kind<Keeper>();
        var ada = await kind.ClaimOrCreateAsync("ada", new());
        Action<Keeper>[] losses = [k => k.Rank = 1, k => k.Wallets[0].Earn(), k => k.Banks["home"].Note("rich"), k => k.Pack.Slots = 9];
        foreach (var loss in losses) await Fails(ErrorCode.Invalid, () => ada.UpdateAsync(loss));
        await Fails(ErrorCode.Invalid, () => client.TxAsync([ada], tx => tx.Edit(ada).Wallets[0].Earn()));
        await Fails(ErrorCode.Invalid, () => ada.UpdateAsync(kind.Field(k => k.Wallets), _ => [new Wallet().Earn()]));
        await Fails(ErrorCode.Invalid, () => kind.Mailbox<Wallet>("gifts").SendAsync("ada", new Wallet().Earn()));
        if (serializer is not NewtonsoftSerializer) await Fails(ErrorCode.Invalid, () => kind.Mailbox<StringBuilder>("notes").SendAsync("ada", new("hello")));

        await ada.UpdateAsync(k =>
        {
            (k.Seen, k.Cache, k.Title) = (DateTime.Now, 5, "Dame");
            k.Changed += () => { };
            k.Pack.Add(3);
            k.Friends = "bob".Split(',');
        });
        Equal((true, 0, 3, "bob"), (ada.Read().Seen.Year > 2000, ada.Read().Cache, ada.Read().Pack[0], ada.Read().Friends[0]));
        Equal("Dame", ada.Read().Title);
    }

    internal sealed class Wallet
    {
        private readonly List<string> notes = [];
        private int coins;

        public Wallet Earn()
        {
            coins++;
            return this;
        }

        public void Note(string text) => notes.Add($"{text} {coins}");
    }

    internal sealed class Backpack : List<int>
    {
        public int Slots { get; set; }
    }

    internal sealed class Keeper
    {
        public List<Wallet> Wallets = [new()];
        public Dictionary<string, Wallet> Banks = new() { ["home"] = new() };
        public Backpack Pack = [];
        private readonly object gate = new();
        private readonly Keeper self;
        private IList<string> friends = [];
        private DateTime seen;

        public Keeper() => self = this;

        public event Action? Changed;

        public IList<string> Friends { get => friends; set => friends = value; }

        public DateTime Seen
        {
            get => self.seen;
            set
            {
                lock (gate) seen = value;
                Changed?.Invoke();
            }
        }

        internal int Rank { get; set; }

#if NET
        [System.Text.Json.Serialization.JsonInclude]
#endif
        [Newtonsoft.Json.JsonProperty]
        internal string Title { get; set; } = "";

        [field: NonSerialized]
        internal int Cache { get; set; }
    }
}
