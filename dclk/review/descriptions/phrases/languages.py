# ruff: noqa: RUF001
"""The small words of some languages. In any other, the texts' own counts must tell them."""

from dataclasses import astuple, dataclass
from functools import cached_property


@dataclass(frozen=True)
class Language:
    """Each field lists words with spaces between them."""

    negations: str  # which a phrase keeps: "card not working"
    links: str  # which stand only inside a phrase: "pay by card"
    fillers: str  # which a label leaves out: "my", "is"
    particles: str = ""  # which belong to the word before them: "top up"
    breaks: str = ""  # which begin another clause, or only wrap the subject: "because", "please"

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(" ".join(astuple(self)).split())


ENGLISH = Language(
    "not no never without cannot cant dont doesnt didnt wont",
    """about after against and as at before between by during for from in into of on onto or over
    near per than through to under until via with within
    get gets getting give gave go goes going gone got made make put went""",
    """a actually again all already also always am an another any anymore are be been being both can
    could did do does each either else even ever every few gotten had has have having her his is it
    its just many may me might more most much must my now one ones only other our own really same
    shall should so some still such take takes the their them these this those too us very was
    were will would yet your""",
    "up ups out off down back",
    """able ago anyone anything anyway anywhere because but dear doing done explain happened
    happens he hello help here hey hi him how however i if im instead ive keep keeps kind know
    let like look looks mine myself need needed needs ok okay please possible regards said say
    see seem seems she somebody someone something sure tell thank thanks that then there they
    thing things think though thought tried try trying want wanted way we well what whats when
    where whether which while who whom whose why wondering yes you yours yourself""",
)
LANGUAGES = (
    ENGLISH,
    Language(  # French
        "pas jamais sans aucun aucune non",
        "à après au aux avant avec chez dans de des du en entre et ou par pour sous sur vers",
        """a ai as aussi avez avoir avons bonjour c ça car ce cela ces cet cette comment d depuis
        donc elle elles encore est été être eu faire fait il ils j je l la le les leur lui m ma
        mais me merci mes moi mon n ne nos notre nous on ont où peut peux plus pourquoi pouvez puis
        qu quand que quel quelle quels qui quoi s sa se ses si son sont suis t ta te tes ton
        toujours tous tout très tu un une veux vos votre voudrais vous y""",
    ),
    Language(  # German
        "nicht kein keine keinen keiner nie ohne",
        "am an auf aus bei beim für im in mit nach oder seit über um und vom von vor zu zum zur",
        """aber als auch bin bitte da danke das dass dem den der des die diese dieser dieses du ein
        eine einem einen einer er es gibt habe haben hallo hat ich ihr ihre immer ist kann können
        man mehr mein meine meinem meinen meiner mich mir möchte muss noch nur schon sehr sein sich
        sie sind so wann war warum was welche wenn werden wie wir wird wo wurde wurden""",
    ),
    Language(  # Spanish
        "no nunca sin ni",
        "a al con de del desde en entre hasta o para por sobre y",
        """aún como cómo cual cuál cuando cuándo donde dónde el él ella es esta está están este esto
        estoy favor fue gracias ha hacer han hay he hola la las le lo los más me mi mis muy necesito
        nos pero porque puede puedo que qué quiero se ser si sido son su sus te tengo tiene todavía
        todo tu un una ya yo""",
    ),
    Language(  # Italian
        "non mai senza",
        "a ad al alla con da dal dalla dei del della di e in nel nella o per su sul sulla tra",
        """ancora anche che chi ci ciao come cosa dove è gli grazie ha hanno ho i il io l la le lo
        ma mi mia miei mio molto perché più posso può quale quando questa questo se si sono stata
        stato sua suo un una uno voglio vorrei""",
    ),
    Language(  # Portuguese
        "não nunca sem nem",
        "à ao com da das de do dos e em entre na nas no nos ou para pela pelo por sobre",
        """a ainda as como é ela ele essa esse esta está este estou eu favor foi há isso já mais mas
        me meu meus minha muito o obrigado olá onde os pode porque posso preciso qual quando que
        quero se ser seu sua são tem tenho um uma você""",
    ),
    Language(  # Dutch
        "niet geen nooit zonder",
        "aan bij door en in met na naar of om op over te tot uit van voor",
        """al als ben dan dat de deze die dit een er graag hallo heb hebben heeft het hoe ik is je
        kan kunnen maar me mij mijn moet nog ook u uw waar waarom wanneer was wat we wel werd wil
        worden wordt ze zijn""",
    ),
    Language(  # Russian
        "не нет никогда без",
        "в во для до за и из или к на о об от по при с со у через",
        """а бы был была было вы где да его если есть ещё еще же здравствуйте как когда ли меня мне
        могу моей можно мой мою моя мы но он она очень пожалуйста почему спасибо так то уже хочу что
        это я""",
    ),
    Language(  # Chinese, whose characters are taken one by one
        "不 没 沒 未 无 無",
        "和 与 或 在 从",
        """的 了 我 你 您 他 她 它 们 們 是 吗 嗎 呢 吧 啊
        么 麼 什 怎 这 這 那 请 請 想 还 還 很 也 都""",
    ),
)
